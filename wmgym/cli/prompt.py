"""`wmgym prompt`."""

import json
from contextlib import closing
from typing import Annotated

from typer import Option

from wmgym.agents.react import ReActPrompt
from wmgym.cli.loaders import AgentOptions, ModelOptions, parse_options
from wmgym.cli.options import Data, Split, TargetName, TargetOptions, build_target
from wmgym.cli.terminal import escape_control
from wmgym.core.errors import ConfigError, check_int, short_repr
from wmgym.core.records import History, Query, Scenario, Transcript
from wmgym.core.target import Target
from wmgym.core.true_state import rules_are_exact
from wmgym.llm.settings import HFSettings, OpenAISettings
from wmgym.models.prompted import PROMPT_OPTIONS, make_prompter
from wmgym.twins import make_real, make_sim


def prompt(
    target: TargetName,
    model: Annotated[str | None, Option(help="Use the format that this model implies, without loading it.")] = None,
    form: Annotated[str | None, Option("--prompt", help="A format's name or file. The default is plain.")] = None,
    model_options: ModelOptions = None,
    actions: Annotated[
        list[str] | None,
        Option("--action", help="The action to answer. If repeated, the rules or the engine play the earlier actions."),
    ] = None,
    agent: Annotated[bool, Option("--agent", help="Show what an LLM agent is sent after the actions.")] = False,
    agent_options: AgentOptions = None,
    split: Split = None,
    seed: Annotated[int, Option(help="The index of the task in the split.")] = 0,
    task: Annotated[str | None, Option(help="A task id, instead of --seed.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the messages as JSON.")] = False,
    data: Data = None,
    settings: TargetOptions = None,
) -> None:
    """Print exactly what a language model is sent."""
    if (model_options and agent) or (agent_options and not agent):
        raise ConfigError("-m cannot be combined with --agent, and -a needs --agent")
    options = parse_options("--agent-option", agent_options) | parse_options("--model-option", model_options)
    options |= {"prompt": form} if form else {}
    known = {*PROMPT_OPTIONS, *OpenAISettings.model_fields, *HFSettings.model_fields}
    if unknown := options.keys() - known:
        raise ConfigError(f"unknown option {short_repr(min(unknown))}; a prompt takes {', '.join(PROMPT_OPTIONS)}")
    with closing(build_target(target, data, settings)) as world:
        tasks = [task] if task else world.split(split)[1]
        scenario = world.scenario(tasks[check_int("--seed", seed, least=0) % len(tasks)])
        if agent:
            history = _play(world, scenario, actions or [])
            observation, tools = scenario.observation, tuple(world.offered(scenario))
            transcript = Transcript(task=scenario.task, first_observation=observation, history=history, tools=tools)
            question = ReActPrompt(world.manual, options.get("prompt")).question(transcript)
        else:
            if model in ("bundled", "bundled-network"):
                model, options = None, {"prompt": "bundled"} | options
            *earlier, last = actions or ["inventory"]
            command = world.command(scenario, last)
            if world.screen(command) is not None:
                raise ConfigError(f"{short_repr(last)} is screened, so no model is asked")
            query = Query(scenario=scenario, history=_play(world, scenario, earlier), action=command)
            model_query = next(world.consult(query), None)
            if model_query is None:
                raise ConfigError(f"{short_repr(last)} is answered locally, so no model is asked")
            question = make_prompter(model, world, options).question(model_query)
        messages = question.messages(0)
    if as_json:
        print(json.dumps(messages, indent=2))
    else:
        text = "\n".join(f"--- {message['role']} ---\n{message['content']}" for message in messages)
        print(escape_control(text))


def _play(target: Target, scenario: Scenario, actions: list[str]) -> History:
    if not actions:
        return History()
    options = {"max_steps": len(actions)}
    is_exact = rules_are_exact(target, [scenario])
    env = make_sim(target, model="rules", **options) if is_exact else make_real(target, **options)
    with closing(env):
        env.reset(options={"task": scenario.task})
        for action in actions:
            env.step(action)
        return env.history
