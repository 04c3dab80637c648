"""Print the CPU seconds that llm-analysis takes to estimate Llama-2-7B under ZeRO-3 on 8 A100s."""

import time

from llm_analysis.analysis import train

POINTS = 128


def main() -> None:
    start = time.process_time()
    for point in range(POINTS):
        train(
            model_name="NousResearch_Llama-2-7b-hf",
            gpu_name="a100-sxm-80gb",
            log_level="ERROR",
            batch_size_per_gpu=1,
            gradient_accumulation_steps=1,
            seq_len=4096 - 8 * point,
            ds_zero=3,
            total_num_gpus=8,
        )
    print((time.process_time() - start) / POINTS)


if __name__ == "__main__":
    main()
