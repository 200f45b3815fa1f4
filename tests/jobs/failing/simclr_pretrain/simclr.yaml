seed: 0
data:
  image_size: 224
  batch_size: 96  # images; the negatives come from the same batch
loss:
  temperature: 0.2
optim:
  lr: 0.003
  momentum: 0.9
  steps: 3
