"""Vocabularies, kernels and the additive SVM against their peers, on one thread."""

import time

import faiss
import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise
from threadpoolctl import threadpool_limits

from benchmarks import vlfeat
from benchmarks.common import header, parts, real_data, row, timed
from xraybow.datasets.images import read_image
from xraybow.features import describe, detect
from xraybow.kernels import KERNELS
from xraybow.svm import KernelSVM
from xraybow.vocabulary import SAMPLES_PER_WORD, Vocabulary

_SCIKIT_LEARN = {
    "intersection": pairwise.manhattan_distances,
    "chi-square": pairwise.additive_chi2_kernel,
}
_PEER_ROWS = 100  # peers are timed on this many rows, and their cost is linear in rows


def kernels() -> None:
    header("kernel", "histograms x bins", "ms", "peer", "its ms", "ratio")
    random = np.random.default_rng(0)
    for count, bins in ((300, 1000), (2000, 5000)):
        X, Y = random.random((2, count, bins), "f4") * (random.random((2, count, bins)) < 0.25)
        for name in ("intersection", "chi-square", "jensen-shannon"):
            KERNELS[name](X[:2], Y[:2])
            ms, _ = timed(lambda: KERNELS[name](X, Y, n_jobs=1))  # noqa: B023
            peers = {"VLFeat": lambda A, B, name=name: vlfeat.gram(A, B, name)}
            peers |= {"scikit-learn": _SCIKIT_LEARN[name]} if name in _SCIKIT_LEARN else {}
            for peer, gram in peers.items():
                theirs = timed(lambda: gram(X[:_PEER_ROWS], Y))[0] * count / _PEER_ROWS  # noqa: B023
                row([name, f"{count:,} x {bins:,}", ms, peer, theirs, f"{theirs / ms:.1f}x"])


def vocabulary() -> None:
    paths = sorted((real_data() / "clean-bags").glob("*.jpg"))[:8]
    found = np.vstack([describe(im, detect(im, "grid"), "cspin") for im in map(read_image, paths)])
    found = np.random.default_rng(0).permutation(found)
    sample, unseen = found[: 1000 * SAMPLES_PER_WORD], found[-20_000:]

    def error(words: np.ndarray, nearest: np.ndarray) -> str:
        return f"{((unseen - words[nearest.reshape(-1)]) ** 2).sum(axis=1).mean():.4f}"

    header("1,000 CSPIN words", "learn from 30,000, ms", "assign 20,000, ms", "squared error")
    learn, ours = timed(lambda: Vocabulary().fit(sample))
    assign, nearest = timed(lambda: ours.predict(unseen))
    row(["xraybow", learn, assign, error(ours.words_, nearest)])
    learn, means = timed(lambda: KMeans(1000, init="random", n_init=1, max_iter=8).fit(sample))
    assign, nearest = timed(lambda: means.predict(unseen))
    row(["scikit-learn", learn, assign, error(means.cluster_centers_, nearest)])
    index = faiss.Kmeans(150, 1000, niter=8, min_points_per_centroid=1)
    learn, _ = timed(lambda: index.train(sample))
    assign, (_, nearest) = timed(lambda: index.index.search(unseen, 1))
    row(["faiss", learn, assign, error(index.centroids, nearest)])


def svm() -> None:
    header("histograms of 1,000 bins", "train with C chosen, s", "predict 2,000, ms", "accuracy")
    random = np.random.default_rng(0)
    rates = random.gamma(1, 0.4, 1000) * random.gamma(40, 1 / 40, (2, 1000))

    def draw(count: int) -> tuple[sparse.csr_array, np.ndarray]:
        labels = np.arange(count) % 2
        return sparse.csr_array(random.poisson(rates[labels]).astype(np.float32) / 400), labels

    unseen = draw(2000)
    KernelSVM().fit(*draw(20))
    for count in (1000, 10_000, 100_000):
        data, start = draw(count), time.perf_counter()
        model = KernelSVM().fit(*data)
        seconds = time.perf_counter() - start
        ms, accuracy = timed(lambda: model.score(*unseen))  # noqa: B023
        row([count, seconds, ms, f"{accuracy:.3f}"])


if __name__ == "__main__":
    with threadpool_limits(1):
        parts({"kernels": kernels, "vocabulary": vocabulary, "svm": svm})
