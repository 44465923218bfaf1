# tunery run examples/argparse_script/sweep.yaml
name: argparse_script
command: python train.py --lr {lr} --width {width} {nesterov?--nesterov}
patterns:
  loss: 'loss=(\S+)'
  accuracy: 'accuracy=(\S+)'
metric: loss
mode: min
num_samples: 24
seed: 0
space:
  lr: {loguniform: [1e-2, 1]}
  width: {choice: [32, 64, 128]}
  nesterov: {choice: [true, false]}
search: tpe
scheduler: {name: asha, max_t: 20, grace_period: 3}
