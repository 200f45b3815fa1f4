seed: 21
model:
  d_model: 512
  depth: 6
  lr: 0.0005
data:
  window: 336
  batch_size: 128
trainer:
  max_epochs: 1
  gradient_clip_val: 1.0
  logger: false
  enable_checkpointing: false
  enable_progress_bar: false
