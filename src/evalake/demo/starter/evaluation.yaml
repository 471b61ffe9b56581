# Run it:         evalake run evaluation.yaml
# Test a change:  edit prompts/system.md, then  evalake test evaluation.yaml --base HEAD
name: my-product
dataset: cases.csv
variants:
  # Keep the line that fits your product.
  v1: {python: "bot.py:reply", system_file: prompts/system.md}
  # v1: {model: openai/gpt-4o-mini, system_file: prompts/system.md}
  # v1: {endpoint: {url: "http://127.0.0.1:8000/chat"}}
production: v1
graders: # `evalake graders` lists them all
  - {type: contains, expected: "{{expected}}", ignore_case: true}
