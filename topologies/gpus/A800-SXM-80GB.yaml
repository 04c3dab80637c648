# An A100 with 8 of its 12 NVLinks. The figures are the maker's as commonly quoted, and were not
# checked against a data sheet.
version: 1
name: A800-SXM-80GB
base: A100-SXM-80GB
nvlink: {bandwidth: 200 GB/s, links: 8}
