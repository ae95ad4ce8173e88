"""Tasks, the store of finished work, and the local and Slurm executors."""
