# Needs snakemake-executor-plugin-slurm. Add slurm_account and slurm_partition under default-resources if your cluster
# asks for them.
executor: slurm
jobs: 200
retries: 2
latency-wait: 60
rerun-incomplete: true
keep-going: true
