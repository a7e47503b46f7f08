import cv2
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from xraybow import InputError
from xraybow._runtime import parallel


def test_overlapping_users_leave_the_libraries_threads_as_they_were():
    def threads():
        blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return cv2.getNumThreads(), max(blas)

    before = cv2.getNumThreads()
    cv2.setNumThreads(2)
    with threadpool_limits(2):
        first, second = (parallel.parallel_stream(abs, [1, 2], 1) for _ in range(2))
        assert (next(first), next(second)) == (1, 1)
        first.close()
        assert threads() == (1, 1)
        second.close()
        assert threads() == (2, 2)
    cv2.setNumThreads(before)


def test_a_log_gets_a_line_only_now_and_then(capsys, monkeypatch):
    with parallel.progress_bars():
        parallel.parallel_map(abs, [1, 2], 1, "counting")
        assert capsys.readouterr().err == ""
        monkeypatch.setattr(parallel, "_LOG_LINE_SECONDS", 0)
        with parallel.progress("counting", 4) as bar:
            bar.update(3)
            bar.refresh()
    log = capsys.readouterr().err
    assert log.splitlines()[-1].startswith("counting: 3 of 4, ") and "\r" not in log


def test_a_cluster_without_workers_is_refused(monkeypatch):
    distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
    monkeypatch.setattr(parallel, "_NO_WORKERS_SECONDS", 0.2)
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=0, processes=False, **settings) as cluster:
        with (
            pytest.raises(InputError, match="no workers"),
            parallel.cluster(cluster.scheduler_address),
        ):
            pass
        cluster.scale(1)
        cluster.wait_for_workers(1)
        with parallel.cluster(cluster.scheduler_address):
            cluster.scale(0)
            cluster.sync(cluster._correct_state)
            with pytest.raises(InputError, match="no workers"):
                parallel.parallel_map(abs, [1], remote=True)
