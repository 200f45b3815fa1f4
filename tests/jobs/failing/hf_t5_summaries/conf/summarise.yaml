model:
  d_model: 512
  d_ff: 2048
  d_kv: 64
  num_layers: 6
  num_heads: 8
  vocab_size: 32128
  decoder_start_token_id: 0
source_length: 1024
target_length: 128
training:
  output_dir: runs/t5-small
  per_device_train_batch_size: 24
  max_steps: 4
  learning_rate: 1.0e-3
  optim: adafactor
  logging_steps: 1
  save_strategy: "no"
  report_to: none
