"""Learn from demonstrations on three FrozenLake maps, then act on a fourth. Needs gymnasium."""

import gymnasium
import numpy as np

import pycal
from pycal.evaluation import optimal_policy

MAPS = {
    "classic": ["SFFF", "FHFH", "FFFH", "HFFG"],
    "east": ["SFFF", "FFFH", "FFFH", "FFFG"],
    "west": ["SFFF", "FHFF", "FFFF", "HFFG"],
}
UNSEEN = ["SFFF", "FHFH", "FFFF", "FFFG"]
GOAL, DISCOUNT = 15, 0.98


def play(env, policy, episodes, seed=0):
    """Episodes (states, actions, terminated) of a policy [state, action] in the real lake."""
    rng, played = np.random.default_rng(seed), []
    env.reset(seed=seed)
    for _ in range(episodes):
        states, actions, terminated, truncated = [env.reset()[0]], [], False, False
        while not (terminated or truncated):
            actions.append(rng.choice(4, p=policy[states[-1]]))
            state, _, terminated, truncated, _ = env.step(actions[-1])
            states.append(state)
        played.append((states, actions, terminated))
    return played


def expert(env):
    """The stand-in for a skilled player: the policy that collects the lake's own reward."""
    outcomes = env.unwrapped.P
    reward = [[sum(p * r for p, _, r, _ in outcomes[s][a]) for a in range(4)] for s in range(16)]
    lake = pycal.from_gymnasium(env, policy=np.full((16, 4), 0.25))
    return optimal_policy(pycal.Problem({"lake": lake}, DISCOUNT).first, -np.array(reward))[0]


def main(episodes=200):
    lakes = {}
    for name, rows in MAPS.items():
        env = gymnasium.make("FrozenLake-v1", desc=rows)
        lakes[name] = pycal.from_gymnasium(env, demonstrations=play(env, expert(env), episodes))
    problem = pycal.Problem(lakes, DISCOUNT, epsilon=0.2)
    result = pycal.solve(problem)
    print(result, "\nChance of reaching the goal", sep="\n")
    print(pycal.evaluate(result, problem, goal=GOAL).arrival.round(2))

    unseen = gymnasium.make("FrozenLake-v1", desc=UNSEEN)
    played = play(unseen, result.cross_policy.to_numpy(), episodes)
    wins = np.mean([states[-1] == GOAL for states, _, _ in played])
    print(f"\nOn an unseen map the cross policy arrives in {wins:.0%} of {episodes} episodes.")
    return wins


if __name__ == "__main__":
    main()
