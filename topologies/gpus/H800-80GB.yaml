# An H100 with 8 of its 18 NVLinks. The figures are the maker's as commonly quoted, and were not
# checked against a data sheet.
version: 1
name: H800-80GB
base: H100-SXM-80GB
nvlink: {bandwidth: 200 GB/s, links: 8}
