# The bot is a small program that ships with evalake (bot.py), so this needs no key or network.
# To test a real model, make a variant like:
#   v3: {model: openai/gpt-4o-mini, system_file: prompts/v2.md}
name: support
dataset: cases.yaml
variants:
  # serves_versions: the bot really follows the prompt that it is sent.
  # sandbox: its tools touch no real data.
  v1: {python: "bot.py:reply", system_file: prompts/v1.md, serves_versions: true, sandbox: true}
  v2: {python: "bot.py:reply", system_file: prompts/v2.md, serves_versions: true, sandbox: true}
production: v1
graders:
  - never claims an action it didn't take
  - 'not: "guaranteed"'
gate:
  stages:
    smoke: {tags: [smoke], min_pass_rate: 0.8}
