"""Loads the machine half of the time, with random bursts of arithmetic or memory traffic. Takes a seed."""

import random
import sys
import time

MEAN_BURST_SECONDS = 0.3

generator = random.Random(sys.argv[1])
while True:
    end_time = time.monotonic() + generator.expovariate(1 / MEAN_BURST_SECONDS)
    is_memory_burst = generator.random() < 0.5
    while time.monotonic() < end_time:
        if is_memory_burst:
            bytes(bytearray(100_000_000))
        else:
            sum(range(10_000))
    time.sleep(generator.expovariate(1 / MEAN_BURST_SECONDS))
