# These settings run the example in data/. workflow/schemas/config.schema.yaml lists every setting.
target: data/target.vcf.gz
reference: data/reference.vcf.gz
map: data/chr1.map
results: results

# The example is too short for the default sizes of chunks. For a whole genome, leave these four out.
cm: 0.3
markers: 80
overlap_cm: 0.1
overlap_markers: 40
