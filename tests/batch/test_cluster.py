from concurrent.futures import CancelledError, Future
from unittest.mock import Mock

import pytest

from blurseg.batch import cluster


def test_unresolved_future_is_cancelled_when_the_scheduler_is_lost(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECTION_POLL_SECONDS", 0.01)
    client = Mock(status="running")
    client.get_executor.return_value.submit.return_value = Future()
    future = cluster._ClusterExecutor(client).submit(print)
    with pytest.raises(TimeoutError):
        future.result(timeout=0.1)
    client.status = "connecting"
    with pytest.raises(CancelledError):
        future.result(timeout=30)
    client.status = "closed"
