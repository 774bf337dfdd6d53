"""How fast detectors encode and tally, beside peers in the same run. Needs faiss-cpu.

python benchmarks/detection_speed.py
"""

import time
from functools import partial

import faiss
import numpy as np

import fewbits as fb


def seconds(*jobs):
    """Each job's best wall-clock and CPU time, over runs taken in turn."""
    times = []
    for job in jobs * 6:
        time.sleep(0.2)  # until the last job's idle threads stop spinning
        start = time.perf_counter(), time.process_time()
        job()
        times.append(np.subtract((time.perf_counter(), time.process_time()), start))
    return np.reshape(times, (6, len(jobs), 2)).min(axis=0)


def compare(label, ours, peer):
    ours, peer = seconds(ours, peer)
    print("| {} | {:.1f} | {:.1f} |".format(label, *peer / ours), flush=True)


def numpy_tally(ids, payloads):
    np.sort(ids)
    chunks = (np.unpackbits(part, axis=1).astype(np.float32) for part in np.split(payloads, 500))
    return sum(bits.T @ bits for bits in chunks)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print("| Times as fast | Wall clock | CPU time |\n|---|---:|---:|")
    for devices, size in ((1_000_000, 128), (200_000, 1024)):
        ids, rows = np.arange(devices), rng.standard_normal((devices, size), np.float32)
        spec = fb.detector(size, bits=64, protocol="rotation", model="gaussian")
        index = faiss.IndexLSH(size, 64, True, False)
        label = f"`rotation` encode, 64 bits, d = {size}, over faiss `IndexLSH`"
        compare(label, partial(spec.encode_batch, ids, rows), partial(index.sa_encode, rows))
    ids, payloads = rng.permutation(4_000_000), rng.integers(0, 256, (4_000_000, 8), np.uint8)
    spec = fb.detector(128, bits=64, protocol="rotation", baseline=rng.normal(size=(5000, 128)))
    ours = partial(spec.tally, fb.Messages(ids, payloads))
    compare("Tally of 64-bit messages, over NumPy", ours, partial(numpy_tally, ids, payloads))

    print("\n| Protocol | Bits | Encode | Tally |\n|---|---:|---:|---:|")
    ids, rows = np.arange(50_000), rng.standard_normal((50_000, 128), np.float32)
    for protocol in ("rotation", "codebook", "signs", "norm"):
        for bits in (8, 88):
            spec = fb.detector(128, bits=bits, protocol=protocol, baseline=rows[:5000])
            encode = partial(spec.encode_batch, ids, rows)
            cpu = seconds(encode, partial(spec.tally, encode()))[:, 1] / len(ids) * 1e6
            print(f"| `{protocol}` | {bits} | {cpu[0]:.2f} | {cpu[1]:.2f} |", flush=True)
