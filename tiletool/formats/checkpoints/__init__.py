"""Model checkpoints: GGUF, and safetensors under each maker's convention."""
