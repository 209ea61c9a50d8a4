"""Prints each tensor's root mean square difference between two GGUF files."""

import json
import sys

import gguf
import numpy as np

quantized, original = ({tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors} for path in sys.argv[1:])
for name, tensor in quantized.items():
    ours, theirs = (gguf.dequantize(each.data, each.tensor_type) for each in (tensor, original[name]))
    print(json.dumps({"tensor": name, "rms": float(np.sqrt(np.mean(np.square(ours - theirs))))}))
