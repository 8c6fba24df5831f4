import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from distributed import Client
from distributed.comm import CommClosedError

import pycal
from pycal.methods import Consensus
from pycal.methods.consensus import cluster, connection, site
from tests import oracle
from tests.problems import machines, small_windy

pytestmark = pytest.mark.xdist_group("consensus")


@pytest.fixture(scope="module")
def client():
    with connection.connect(None, 3) as client:
        yield client


@pytest.fixture
def sites(tmp_path):
    """One folder for each plant. The last lists its states and actions in another order."""
    problem = machines()
    for name in problem.mdps:
        pycal.write_problem(problem.only(name), tmp_path / name)
    header, *rows = (tmp_path / name / "transitions.csv").read_text().splitlines()
    (tmp_path / name / "transitions.csv").write_text("\n".join([header, *reversed(rows)]))
    return [tmp_path / name for name in problem.mdps]


def in_round(monkeypatch, number, action):
    """Have `action(sites)` happen just before that round's proposals."""
    ask, rounds = cluster.Sites.ask, iter(range(1, 10**6))

    def asking(self, method, arguments):
        if method == "proximal_step" and next(rounds) == number:
            action(self)
        return ask(self, method, arguments)

    monkeypatch.setattr(cluster.Sites, "ask", asking)


@pytest.mark.parametrize("cost_class", ["box", "simplex", "ball"])
def test_it_comes_close_to_the_central_solve(client, cost_class):
    problem = machines().replace(cost_class=cost_class)
    result, central = pycal.solve(problem, Consensus(client, rounds=60)), pycal.solve(problem)
    oracle.check_promises(result, problem)
    assert result.lower_bound <= central.objective
    assert result.objective <= 1.02 * central.objective


@pytest.mark.parametrize("rounds", [1, 60])
def test_the_mccormick_bound_is_valid_early_and_close_late(client, rounds):
    problem = small_windy(0.1)
    bound = pycal.solve(problem, Consensus(client, "mccormick", rounds)).lower_bound
    assert bound <= 1.098742
    assert (bound >= 0.99 * 1.098741) == (rounds > 1)


def test_only_labels_policies_and_scalars_travel(client, sites, monkeypatch):
    sent, submit = [], client.submit

    def recording(order, **options):
        future = submit(order, **options)
        sent.append((order.args, options["workers"][0], future.result()))
        return future

    monkeypatch.setattr(client, "submit", recording)
    monkeypatch.delattr(site, "read_problem")  # in this process only
    result = pycal.solve_sites(sites, Consensus(client, rounds=10))
    oracle.check_promises(result, machines())

    assert {source for (_, source, *_), _, _ in sent} == {None, *map(str, sites)}
    assert (
        len({(order[0], worker) for order, worker, _ in sent}) == len({w for _, w, _ in sent}) == 3
    )
    for _, _, answer in sent:
        for part in answer if isinstance(answer, tuple) else [answer]:
            if isinstance(part, np.ndarray):
                assert part.shape == (10, 2)
                assert np.isin(part.sum(axis=1).round(5), [0, 1]).all()
            else:
                assert all(isinstance(each, str | float) for each in np.atleast_1d(part).tolist())


@pytest.mark.parametrize("private", [False, True])
def test_a_killed_worker_is_replaced(client, sites, monkeypatch, private):
    client.wait_for_workers(3)
    processes = client.run(os.getpid)
    in_round(monkeypatch, 3, lambda run: os.kill(processes[run._homes[1]], signal.SIGKILL))
    method = Consensus(client, rounds=6)
    result = pycal.solve_sites(sites, method) if private else pycal.solve(machines(), method)
    oracle.check_promises(result, machines())
    assert result.stopped == "round limit"
    client.wait_for_workers(3)
    assert client.run(os.getpid) != processes


def test_a_site_that_is_gone_for_good_is_named(client, sites, monkeypatch):
    processes = client.run(os.getpid)

    def lose(run):
        sites[1].rename(sites[1].with_name("elsewhere"))
        os.kill(processes[run._homes[1]], signal.SIGKILL)

    in_round(monkeypatch, 2, lose)
    with pytest.raises(ConnectionError, match="inland is gone"):
        pycal.solve_sites(sites, Consensus(client, patience=2))
    client.wait_for_workers(3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("discount = 0.95\nepsilon = 0.5", "differ in epsilon"),
        ("discount = 2", "inland: .* cannot be used"),
    ],
)
def test_sites_that_do_not_fit_are_named(client, sites, text, message):
    (sites[1] / "problem.toml").write_text(text)
    with pytest.raises(pycal.InputError, match=message):
        pycal.solve_sites(sites, Consensus(client))


@pytest.mark.parametrize("setting", [{"objective": "worst-cost"}, {"guard": "within-experts"}])
def test_other_objectives_and_guards_are_refused_by_name(client, tmp_path, setting):
    plant = pycal.Environment(np.ones((1, 2, 1)), [1], policy=[[1, 0]], cost=[[1, 2]])
    problem = pycal.Problem({"north": plant}, 0.9, 0.2, **setting)
    pycal.write_problem(problem, tmp_path)
    ((kind, name),) = setting.items()
    with pytest.raises(pycal.InputError, match=f"consensus cannot honour the {kind} {name}"):
        pycal.solve(problem, Consensus(client))
    with pytest.raises(pycal.InputError, match=f"consensus cannot honour the {kind} {name}"):
        pycal.solve_sites([tmp_path], Consensus(client))


def test_the_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    assert {c.laddr.ip for process in processes for c in process.net_connections()} == {"127.0.0.1"}


def test_a_script_needs_no_set_up_and_no_main_guard(sites, tmp_path):
    call = f"pycal.solve_sites({list(map(str, sites[:2]))}, 'consensus:rounds=2')"
    (tmp_path / "script.py").write_text(f"import pycal\nprint({call}.status)")
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("feasible\n", "")


@pytest.mark.parametrize(
    ("name", "text", "where"),
    [
        ("initial.csv", "state,probability\nwear0,1\nSECRET,0\n", "initial.csv, line 3"),
        ("expert.csv", "environment,state,action,SECRET\n", "expert.csv"),
        ("problem.toml", "discount = 0.95\nepsilon = SECRET", "problem.toml, line 2"),
    ],
)
def test_what_a_faulty_file_says_stays_in_the_workers_log(client, sites, name, text, where):
    (sites[1] / name).write_text(text)
    with pytest.raises(pycal.InputError, match=f"inland: {where}") as caught:
        pycal.solve_sites(sites, Consensus(client))
    assert "SECRET" not in str(caught.value)
    logged = str(client.get_worker_logs())
    assert "SECRET" in logged
    assert name in logged


def test_the_best_policies_outlive_the_scheduler(sites, tmp_path, monkeypatch):
    file = tmp_path / "scheduler.json"
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", f"--scheduler-file={file}"]
    command += ["--host=127.0.0.1", "--port=0", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as scheduler:
        try:
            with Client(scheduler_file=str(file), set_as_default=False) as client:
                address = client.scheduler.address
            with connection._local_workers(address, 1):
                in_round(monkeypatch, 2, lambda _: scheduler.kill())
                result = pycal.solve_sites(sites, Consensus(address, patience=600))
        finally:
            scheduler.kill()
    assert (result.status, result.stopped) == ("feasible", "scheduler lost")
    scores = pycal.evaluate(result, machines()).mismatch
    assert np.trace(scores.iloc[:3]) == pytest.approx(result.objective)


def test_a_request_that_fails_before_the_client_sees_the_loss(client, monkeypatch):
    def hang_up():
        raise CommClosedError

    in_round(monkeypatch, 2, lambda _: monkeypatch.setattr(client, "nthreads", hang_up))
    result = pycal.solve(machines(), Consensus(client))
    assert (result.status, result.stopped) == ("feasible", "scheduler lost")


def test_ctrl_c_while_the_cluster_starts_is_quiet_and_leaves_nothing(sites):
    command = [sys.executable, "-m", "pycal", "solve", "--site", sites[0], "--site", sites[1]]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not (workers := psutil.Process(process.pid).children()):
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60)[1] == "pycal: interrupted\n"
    assert not any(worker.is_running() for worker in workers)


def test_the_callers_environment_is_left_alone():
    before = dict(os.environ)
    result = pycal.solve(machines(), "consensus", time_limit=0)
    assert (result.stopped, dict(os.environ)) == ("time limit", before)
