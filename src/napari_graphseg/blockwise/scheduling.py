"""Run Dask tasks with bounded memory: on the current cluster if there is one, or else locally.

Dask alone would start as many tasks as it has threads, whatever the memory budget.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TYPE_CHECKING, Any

from dask.base import compute
from dask.delayed import Delayed, delayed

from napari_graphseg.core.parallel import get_thread_count
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.errors import InvalidInputError

if TYPE_CHECKING:  # distributed is optional
    from distributed import Client, Future

_ResultCallback = Callable[[int, object], None]

_LOCAL_BATCH_SIZE = 256  # tasks in one local task graph
_QUEUED_TASKS_PER_THREAD = 3
_WORKER_TIMEOUT = 15.0  # seconds to wait for a cluster's first worker


def create_task(function: Callable[..., object], *arguments: object) -> Delayed:
    """Return a task that calls `function`. Dask arrays among `arguments` are computed first."""
    task: Delayed = delayed(function, pure=False)(*arguments)
    return task


def run_tasks(
    tasks: Iterable[Delayed],
    task_count: int,
    max_concurrent_tasks: int,
    progress: ProgressCallback,
    *,
    local_only: bool = False,
) -> list[Any]:
    """Compute `tasks`, and return their results in order.

    No task is still running on this machine when this function returns or raises.

    Parameters
    ----------
    tasks : iterable of Delayed
        Consumed lazily.
    task_count : int
        The length of `tasks`.
    max_concurrent_tasks : int
        The limit for each machine.
    progress : callable
    local_only : bool
        Whether to ignore a cluster, for tasks that read the memory of this process.
    """
    results: dict[int, object] = {}

    def record_result(index: int, result: object) -> None:
        results[index] = result
        progress(len(results) / task_count)

    client = None if local_only else _get_current_client()
    if client is None:
        _run_locally(enumerate(tasks), max_concurrent_tasks, record_result)
    else:
        _run_on_cluster(client, enumerate(tasks), max_concurrent_tasks, record_result)
    return [results[index] for index in range(task_count)]


def _get_current_client() -> "Client | None":
    if "distributed" not in sys.modules:
        return None
    from distributed import get_client

    try:
        client: Client = get_client()
    except ValueError:
        return None
    return client


def _run_locally(
    tasks: Iterator[tuple[int, Delayed]], max_concurrent_tasks: int, record_result: _ResultCallback
) -> None:
    index_of_key: dict[object, int] = {}

    def handle_result(key: object, result: object, *_: object) -> None:
        if key in index_of_key:
            record_result(index_of_key.pop(key), result)

    # Dask's callbacks are (start, start_state, pretask, posttask, finish).
    callbacks = [(None, None, None, handle_result, None)]
    thread_count = min(max_concurrent_tasks, get_thread_count())
    with ThreadPoolExecutor(thread_count, "graphseg-block") as pool:
        while batch := list(islice(tasks, _LOCAL_BATCH_SIZE)):
            index_of_key.update({task.key: index for index, task in batch})
            compute(
                *(task for _, task in batch),
                scheduler="threads",
                pool=pool,
                callbacks=callbacks,
                optimize_graph=False,
            )


def _run_on_cluster(
    client: "Client",
    tasks: Iterator[tuple[int, Delayed]],
    max_concurrent_tasks: int,
    record_result: _ResultCallback,
) -> None:
    from distributed import as_completed

    threads_by_host: Counter[str] = Counter()
    for address, thread_count in client.nthreads().items():
        threads_by_host[address.rpartition(":")[0]] += thread_count
    # A queued task uses no memory. So if all threads of a host fit, each gets a queue of tasks.
    window_size = sum(
        _QUEUED_TASKS_PER_THREAD * count if count <= max_concurrent_tasks else max_concurrent_tasks
        for count in threads_by_host.values()
    )
    pending_futures: dict[Future[object], int] = {}
    completed_futures = as_completed(loop=client.loop)

    def submit_tasks(count: int) -> None:
        for index, task in islice(tasks, count):
            future = client.compute(task)
            pending_futures[future] = index
            completed_futures.add(future)

    try:
        submit_tasks(window_size or max_concurrent_tasks)
        if not threads_by_host:  # after the submission, which makes an adaptive cluster scale up
            _wait_for_worker(client)
        for future in completed_futures:
            result = future.result()
            submit_tasks(1)
            record_result(pending_futures.pop(future), result)
    finally:
        client.cancel(list(pending_futures))


def _wait_for_worker(client: "Client") -> None:
    """Raise `InvalidInputError` if the cluster has no worker and none connects in time."""
    try:
        client.wait_for_workers(1, timeout=_WORKER_TIMEOUT)
    except TimeoutError as error:
        assert client.scheduler is not None
        raise InvalidInputError(
            f"The Dask scheduler at {client.scheduler.address} has had no workers for "
            f"{_WORKER_TIMEOUT:g} seconds. Start one with `dask worker`, and run the job again.",
            parameter="scheduler",
        ) from error
