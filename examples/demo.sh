#!/bin/sh
# The whole loop on the example shop, with no key and no model. It writes to misstep-demo/.
set -e
examples=$(cd "$(dirname "$0")" && pwd)
python "$examples/shop.py" misstep-demo
cd misstep-demo
cp "$examples/rules.toml" .

show() {
  printf '\n# %s\n$ misstep %s\n' "$1" "$2"
  misstep $2
}

show "Why do runs fail?" "diagnose before.jsonl --out why"
show "Does a rule catch the worst pattern?" "rules test rules.toml before.jsonl"
show "The agent ran again behind that rule. Did it help?" "compare before.jsonl after.jsonl"

misstep grade before.jsonl --rules rules.toml --out graded >/dev/null
printf '\nOpen misstep-demo/why/report.html for the patterns, and misstep-demo/graded/report.html for every step.\n'
