# One socket of each processor that `cluster.cpu` can name. The figures are the makers', most by way of
# github.com/felixsteinke/cpu-spec-dataset. A comment lists those that were inferred instead.
Xeon E5-2698 v4: {cores: 20, base_ghz: 2.2, boost_ghz: 3.6, memory_channels: 4, memory_mt_s: 2400, vector_bits: 256, year: 2016}
Xeon Platinum 8168: {cores: 24, base_ghz: 2.7, boost_ghz: 3.7, memory_channels: 6, memory_mt_s: 2666, vector_bits: 512, year: 2017}
Xeon Gold 6248: {cores: 20, base_ghz: 2.5, boost_ghz: 3.9, memory_channels: 6, memory_mt_s: 2933, vector_bits: 512, year: 2019}
Xeon Platinum 8275CL: {cores: 24, base_ghz: 3.0, boost_ghz: 3.9, memory_channels: 6, memory_mt_s: 2933, vector_bits: 512, year: 2019}  # memory_channels memory_mt_s vector_bits
Xeon Platinum 8358: {cores: 32, base_ghz: 2.6, boost_ghz: 3.4, memory_channels: 8, memory_mt_s: 3200, vector_bits: 512, year: 2021}
Xeon Platinum 8380: {cores: 40, base_ghz: 2.3, boost_ghz: 3.4, memory_channels: 8, memory_mt_s: 3200, vector_bits: 512, year: 2021}
Xeon Gold 6330: {cores: 28, base_ghz: 2.0, boost_ghz: 3.1, memory_channels: 8, memory_mt_s: 2933, vector_bits: 512, year: 2021}
Xeon Platinum 8480C: {cores: 56, base_ghz: 2.0, boost_ghz: 3.8, memory_channels: 8, memory_mt_s: 4800, vector_bits: 512, year: 2023}  # memory_channels memory_mt_s vector_bits year
Xeon Platinum 8480+: {cores: 56, base_ghz: 2.0, boost_ghz: 3.8, memory_channels: 8, memory_mt_s: 4800, vector_bits: 512, year: 2023}
Xeon Platinum 8488C: {cores: 48, base_ghz: 2.4, boost_ghz: 3.8, memory_channels: 8, memory_mt_s: 4800, vector_bits: 512, year: 2023}  # boost_ghz memory_channels memory_mt_s vector_bits year
Xeon Platinum 8468: {cores: 48, base_ghz: 2.1, boost_ghz: 3.8, memory_channels: 8, memory_mt_s: 4800, vector_bits: 512, year: 2023}
Xeon Platinum 8462Y+: {cores: 32, base_ghz: 2.8, boost_ghz: 4.1, memory_channels: 8, memory_mt_s: 4800, vector_bits: 512, year: 2023}
Xeon Platinum 8570: {cores: 56, base_ghz: 2.1, boost_ghz: 4.0, memory_channels: 8, memory_mt_s: 5600, vector_bits: 512, year: 2023}  # memory_channels memory_mt_s vector_bits year
EPYC 7742: {cores: 64, base_ghz: 2.25, boost_ghz: 3.4, memory_channels: 8, memory_mt_s: 3200, vector_bits: 256, year: 2019}  # vector_bits
EPYC 7763: {cores: 64, base_ghz: 2.45, boost_ghz: 3.5, memory_channels: 8, memory_mt_s: 3200, vector_bits: 256, year: 2021}  # vector_bits
EPYC 7543: {cores: 32, base_ghz: 2.8, boost_ghz: 3.7, memory_channels: 8, memory_mt_s: 3200, vector_bits: 256, year: 2021}  # vector_bits
EPYC 7R32: {cores: 48, base_ghz: 2.8, boost_ghz: 3.3, memory_channels: 8, memory_mt_s: 3200, vector_bits: 256, year: 2020}  # memory_channels memory_mt_s vector_bits
EPYC 7R13: {cores: 48, base_ghz: 2.65, boost_ghz: 3.6, memory_channels: 8, memory_mt_s: 3200, vector_bits: 256, year: 2021}  # boost_ghz memory_channels memory_mt_s vector_bits year
EPYC 7V12: {cores: 64, base_ghz: 2.45, boost_ghz: 3.3, memory_channels: 8, memory_mt_s: 3200, vector_bits: 256, year: 2019}  # boost_ghz memory_channels memory_mt_s vector_bits year
EPYC 9654: {cores: 96, base_ghz: 2.4, boost_ghz: 3.7, memory_channels: 12, memory_mt_s: 4800, vector_bits: 512, year: 2022}  # vector_bits
EPYC 9554: {cores: 64, base_ghz: 3.1, boost_ghz: 3.75, memory_channels: 12, memory_mt_s: 4800, vector_bits: 512, year: 2022}  # vector_bits year
EPYC 9575F: {cores: 64, base_ghz: 3.3, boost_ghz: 5.0, memory_channels: 12, memory_mt_s: 6400, vector_bits: 512, year: 2024}  # vector_bits year
Grace: {cores: 72, base_ghz: 3.1, boost_ghz: 3.44, memory_channels: 10, memory_mt_s: 6400, vector_bits: 128, year: 2023}  # memory: ten channels of 8 bytes stand for its 512 GB/s
Threadripper PRO 5975WX: {cores: 32, base_ghz: 3.6, boost_ghz: 4.5, memory_channels: 8, memory_mt_s: 3200, vector_bits: 256, year: 2022}  # vector_bits
Ryzen 9 7950X: {cores: 16, base_ghz: 4.5, boost_ghz: 5.7, memory_channels: 2, memory_mt_s: 5200, vector_bits: 512, year: 2022}  # memory_mt_s vector_bits
Core i9-13900K: {cores: 24, base_ghz: 3.0, boost_ghz: 5.8, memory_channels: 2, memory_mt_s: 5600, vector_bits: 256, year: 2022}
