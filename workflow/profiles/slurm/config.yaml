# This profile needs snakemake-executor-plugin-slurm. If your cluster asks for an account and a partition, add
# slurm_account and slurm_partition under default-resources.
executor: slurm
jobs: 200
retries: 2
latency-wait: 60
rerun-incomplete: true
keep-going: true
