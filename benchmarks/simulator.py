"""The stochastic method: its defaults beside the paper's step, and its growth with the states."""

import runpy

import common

from pycal import simulation


def queue(capacity, iterations=100):
    network = runpy.run_path(str(common.ROOT / "models/queueing_network.py"))
    task = network["build"](capacity)
    mixture = simulation.Mixture(task, list(network["BASE_POLICIES"].values()))
    schedule = simulation.Adaptive(iterations)
    return common.timed(simulation.learn, task, mixture, schedule=schedule)[1] / iterations


def main():
    build = runpy.run_path(str(common.ROOT / "models/slippery_grid.py"))["build"]
    common.heading("Costs", "Schedule", "Uniform policy's regret", "Learned", "Removed", "Time")
    for seed, schedule in [
        *((seed, simulation.Adaptive()) for seed in range(5)),
        (0, simulation.Paper(10_000)),
    ]:
        task = simulation.Task.of(build(seed))
        learned, seconds = common.timed(simulation.learn, task, schedule=schedule)
        before, after = (
            simulation.regret(task, p).worst for p in (task.table.mdp.uniform, learned.policy)
        )
        name = f"`{type(schedule).__name__}`"
        common.row(
            f"draw {seed}",
            name,
            f"{before:.3f}",
            f"{after:.3f}",
            f"{1 - after / before:.1%}",
            f"{seconds:.1f} s",
        )

    common.heading("States of the queue", "One iteration", "Peak memory")
    for capacity in (9, 99):
        seconds, memory = common.apart(queue, capacity)
        common.row(f"{(capacity + 1) ** 4:,}", f"{1000 * seconds:.0f} ms", f"{memory:.0f} MB")


if __name__ == "__main__":
    main()
