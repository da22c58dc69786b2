# For a machine with no C compiler:
#   conda env create --file envs/environment.yaml && conda activate itedist && pip install --no-deps .
name: itedist
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.14
  - pip
  - immutables=0.21  # Snakemake needs it, and PyPI has only its source
  - pip:
      - -r requirements.txt
