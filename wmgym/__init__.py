from wmgym.core.registry import register
register("ALFWorld", "wmgym.envs.alfworld.target:ALFWorld")
