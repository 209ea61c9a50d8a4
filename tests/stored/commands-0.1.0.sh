tiletool resample samples/pictures -o out --size 256
tiletool resample samples/pictures/science/cells.tif -o out/half.tif --bin 2
tiletool reduce samples/pictures/science/cells.tif --op max --axis z -o out/projection.tif
tiletool reduce samples/pictures/dusk.jpg --op mean,std --axis y,x
tiletool info samples/model.gguf
tiletool reduce samples/model.gguf --op absmax,std
tiletool decode samples/model.gguf -o out/model.safetensors --dtype bfloat16
tiletool resample photos/ -o small/ --size 1024
tiletool resample images/ -o train/ --size 224 --fit cover --color rgb --format jpg
tiletool resample masks/ -o train-masks/ --size 224 --fit cover --filter mode
tiletool resample stack.ome.tif -o cubic.ome.tif --spacing iso
tiletool resample volume.npy -o small.npy --shape 64,128,128 --memory 256M
tiletool resample logo.png -o - --size 64 --format webp > logo.webp
tiletool reduce stack.ome.tif --op max --axis z -o projection.tif
tiletool reduce train/ --op mean,std --axis y,x --across
tiletool resample big.npy -o - --bin 2 | tiletool reduce - --op min,max --axis 0 -o range.npz
tiletool decode model.gguf -o model.safetensors --dtype bfloat16
tiletool decode model/ --tensor '*.down_proj.weight' -o weights/
tiletool decode values.npy --scheme q4 --scales scales.npy --block 4x8 --global-scale 0.5 -o out.npy
tiletool info samples/pictures/science
find . -name '*.jpg' -print0 | tiletool resample --files-from - -o out/ --size 512
tiletool resample /data/photos -o /data/small --size 512 --memory 2G --resume --shard "$SLURM_ARRAY_TASK_ID/16" --report "reports/$SLURM_ARRAY_TASK_ID.jsonl"
seq 0 3 | parallel --sshlogin node1,node2 --jobs 2 tiletool resample /data/photos -o /data/small --size 512 --jobs 8 --resume --shard {}/4
tiletool resample /data/photos -o /data/small --size 512 --resume --scheduler tcp://head:8786
tiletool reduce /data/huge.npy --op mean,std --axis z -o stats.npz --scheduler tcp://head:8786
tiletool decode samples/model.gguf --tensor blk.0.ffn_down.weight -o ffn_down.npy
tiletool decode my-gptq-model/ --dtype bfloat16 -o model.safetensors
tiletool presets                       # list them
tiletool presets default > mine.toml   # start from one
tiletool resample photo.jpg --size 512 --preset mine.toml --explain
tiletool tune resample photos/ --size 1024 --save mine.toml
tiletool resample photos/ -o small/ --size 1024 --preset mine.toml
