#!/usr/bin/env bash
# Check a published 7B world model. THIS SCRIPT IS UNTESTED. It needs vLLM, a GPU with about 20 GB, and a 15 GB download.
set -euo pipefail
model=X1AOX1A/WorldModel-Alfworld-Qwen2.5-7B

vllm serve "$model" --host 127.0.0.1 --port 8000 --enable-prefix-caching &
server=$!
trap 'kill $server' EXIT
until curl --silent --fail http://127.0.0.1:8000/health; do kill -0 $server; sleep 5; done

# The name implies the prompt format word2world. Run this again to resume after an interruption.
wmgym check ALFWorld --split valid_unseen --episodes all \
    --model "openai:$model@http://127.0.0.1:8000/v1" --model bundled \
    -m cache=replies.sqlite --out run --resume --html report.html
