"""Run the same actions in the sim and in the real env. Only the id changes."""

import gymnasium as gym

import wmgym  # noqa: F401  (registers the ids)

for env_id in ("wmgym/ALFWorld-Sim-v0", "wmgym/ALFWorld-Real-v0"):
    with gym.make(env_id) as env:
        observation, info = env.reset(seed=0)
        print(f"{env_id}, task {info['task']}\n{observation}")
        for action in ("go to countertop 1", "go to moon 7", "inventory"):
            observation, reward, terminated, truncated, info = env.step(action)
            print(f"> {action}\n[{info['source']}] {observation}")
        print()
