# Every model in the paper, with each network's objective minimised to convergence.
data: simulated  # or a folder holding opprcd*, secprd*, zerocd*, idxdvd* and vix*
models:
  - BSM
  - ABSM
  - HSV
  - HSVJ
  - NN
  - NN+Bnd
  - NN+Shape
  - PINN+BSM
  - SKINN+BSM
  - SKINN+ABSM
  - SKINN+HSV
  - SKINN+HSVJ
  - SKINN+SABR
  - SKINN+DSNN-HSV
  - SKINN+DSNN-NASV
  - SKINN+MOPA
  - SKINN+AE-BSM
  - SKINN+AE-MIX
  - DSNN+HSV
  - TLNN+HSV1
  - TLNN+HSV2
  - TLNN+HSV3
  - TLNN+HSV4
training:
  recipe: solved  # the default; docs/method.md describes it
schedule:
  max_windows: 317
gradient_experiment: true
slurm:  # read by --slurm; add your partition and account
  shards: 16
  cpus: 2
  memory_gb: 8
  minutes: 120
