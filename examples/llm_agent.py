"""Check the bundled world model with an LLM agent: first with wmgym's agent, and then with your own agent loop.

python examples/llm_agent.py MODEL http://localhost:8000/v1
"""

import os
import sys

import openai

import wmgym

model, url = sys.argv[1:]
client = openai.OpenAI(base_url=url, api_key=os.environ.get("OPENAI_API_KEY", "none"))


def own_loop(env):
    observation, _ = env.reset()
    messages = [{"role": "system", "content": f"{env.unwrapped.target.manual}\nAnswer with 'Action: ' and a command."}]
    done = False
    while not done:
        messages.append({"role": "user", "content": observation})
        reply = client.chat.completions.create(model=model, messages=messages).choices[0].message.content or ""
        messages.append({"role": "assistant", "content": reply})
        observation, _, terminated, truncated, _ = env.step(wmgym.parse_action(reply) or "look")
        done = terminated or truncated


agent = wmgym.load_agent(f"openai:{model}@{url}", "ALFWorld", temperature=0.7)
agent_report = wmgym.consistency("ALFWorld", agent=agent, episodes=1, max_steps=20, probes=0)
loop_report = wmgym.consistency("ALFWorld", play=own_loop, episodes=1, max_steps=20, probes=0)
for report in (agent_report, loop_report):
    print(f"{report.agent}: Real {report.real:.2f}, W2R {report.w2r:.2f}, {report.errored} errored")
print(agent.usage)
