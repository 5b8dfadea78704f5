# The jobs of jobs.py. `given` is what the user has, `write` and `run` are the agent's steps, and `look` is a
# file that it then reads. A job is done if each step succeeds, the output holds `prints`, and with `shows` an
# image has reached the model.

# From github.com/anthropics/skills, under the Apache License 2.0
- skill: skill-creator
  job: Write, validate and package a skill
  write:
    greet/SKILL.md: "---\nname: greet\ndescription: Greets people.\n---\nSay hello.\n"
  run: ["python -m scripts.quick_validate greet", "python -m scripts.package_skill greet", "python -m zipfile -l greet.skill"]
  prints: greet/SKILL.md
- skill: slack-gif-creator
  job: Make an animated emoji
  packages: [imageio]
  write:
    ball.py: |
      from core.gif_builder import GIFBuilder
      from core.validators import is_slack_ready
      from PIL import Image, ImageDraw
      builder = GIFBuilder(width=128, height=128, fps=10)
      for n in range(12):
          frame = Image.new("RGB", (128, 128), "white")
          ImageDraw.Draw(frame).ellipse((40, n * 7, 80, n * 7 + 40), fill="red")
          builder.add_frame(frame)
      builder.save("ball.gif", num_colors=48, optimize_for_emoji=True)
      print("ready:", is_slack_ready("ball.gif"))
  run: [python ball.py]
  prints: "ready: True"
  shows: true
- skill: webapp-testing
  job: Click through a local page with Playwright
  given: echo '<button onclick="this.textContent=6*7">Go</button>' > index.html
  write:
    check.py: |
      import shutil
      from playwright.sync_api import sync_playwright
      with sync_playwright() as playwright:
          page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
          page.goto("http://localhost:5173")
          page.click("button")
          page.screenshot(path="/tmp/inspect.png")
          print("button:", page.inner_text("button"))
  run: ['python $SKILL_DIR/scripts/with_server.py --server "python -m http.server 5173" --port 5173 -- python check.py']
  look: /tmp/inspect.png
  prints: "button: 42"
  shows: true
- skill: canvas-design
  job: Set a poster in one of its fonts
  write:
    poster.py: |
      import os
      from PIL import Image, ImageDraw, ImageFont
      font = ImageFont.truetype(os.path.expandvars("$SKILL_DIR/canvas-fonts/BigShoulders-Bold.ttf"), 90)
      poster = Image.new("RGB", (600, 800), "ivory")
      ImageDraw.Draw(poster).text((60, 300), "LOW TIDE", font=font, fill="navy")
      poster.save("poster.png")
  run: [python poster.py]
  shows: true
- skill: theme-factory
  job: Show the themes to choose from
  run: ["pdftoppm -png -r 40 -l 2 $SKILL_DIR/theme-showcase.pdf theme", "cat $SKILL_DIR/themes/ocean-depths.md"]
  prints: Ocean Depths
  shows: true
- skill: algorithmic-art
  job: Start a piece from its template, and check the code
  run:
    - cp $SKILL_DIR/templates/viewer.html piece.html && cp $SKILL_DIR/templates/generator_template.js piece.js
    - sed -i 's#<title>.*</title>#<title>Drift</title>#' piece.html && node --check piece.js && grep -c '<title>Drift' piece.html
  prints: "1"

# From github.com/obra/superpowers, under the MIT License
- skill: using-git-worktrees
  job: Set up a worktree and commit in it
  given: git init -q; echo a > a; git add a; git commit -qm Start
  run:
    - git check-ignore -q .worktrees || { echo .worktrees >> .gitignore; git add .gitignore; git commit -qm "Ignore worktrees"; }
    - git worktree add .worktrees/feature -b feature && cd .worktrees/feature
    - echo b > b && git add b && git commit -qm "Add b" && git log --format=%s,%an -1 feature
  prints: Add b,Ann
- skill: finishing-a-development-branch
  job: Merge a finished branch, and remove its worktree
  given: >
    git init -q; echo .worktrees > .gitignore; git add .; git commit -qm Start;
    git worktree add -q .worktrees/feature -b feature; cd .worktrees/feature; touch b; git add b; git commit -qm Feature
  run: [git checkout main, git merge feature, git worktree remove .worktrees/feature, git worktree prune, git branch -d feature, git log -1 --format=%s]
  prints: Feature
- skill: test-driven-development
  job: Watch a test fail, and make it pass
  given: |
    echo '{"scripts": {"test": "node --test"}}' > package.json; echo 'exports.add = () => 0' > add.js
  write:
    add.test.js: "require('node:test')('adds', () => require('node:assert').equal(require('./add').add(2, 3), 5))\n"
  run: ["! npm test", "echo 'exports.add = (a, b) => a + b' > add.js", npm test]
  prints: pass 1
- skill: systematic-debugging
  job: Find the test that litters
  given: |
    echo '{"scripts": {"test": "node"}}' > package.json; mkdir src; touch src/a.test.js
    echo "require('fs').writeFileSync('litter', '')" > src/b.test.js
  run: ["! bash $SKILL_DIR/find-polluter.sh litter 'src/*.test.js'"]
  prints: "Test: ./src/b.test.js"
- skill: brainstorming
  job: Start its companion server, and show a screen in a later command
  run:
    - bash $SKILL_DIR/scripts/start-server.sh --project-dir $PWD | tee /tmp/started.json
    - echo '<h2>Which layout?</h2>' > $(jq -r .screen_dir /tmp/started.json)/layout.html; sleep 1
    - for n in 1 2; do curl -sL -c /tmp/jar -b /tmp/jar "$(jq -r .url /tmp/started.json | if [ $n = 1 ]; then cat; else cut -d? -f1; fi)"; done | grep -o 'Which layout?'
    - bash $SKILL_DIR/scripts/stop-server.sh $(dirname $(jq -r .screen_dir /tmp/started.json))
  prints: Which layout?

# From github.com/K-Dense-AI/claude-scientific-skills, under the MIT License
- skill: exploratory-data-analysis
  job: Report on a table
  packages: [pandas]
  given: printf 'dose,response\n1,2.0\n2,4.1\n3,6.2\n' > data.csv
  run: ["python $SKILL_DIR/scripts/eda_analyzer.py data.csv report.md", cat report.md]
  prints: response
- skill: get-available-resources
  job: Measure the machine
  run: ["python $SKILL_DIR/scripts/detect_resources.py", "jq '.cpu.logical_cores > 0' .claude_resources.json"]
  prints: "true"
- skill: matplotlib
  job: Draw a chart from its template
  run: ["python $SKILL_DIR/scripts/plot_template.py --plot-type line --output plot.png"]
  shows: true
- skill: networkx
  job: Find a network's most central member
  packages: [networkx]
  run: ['python -c "import networkx as nx; c = nx.betweenness_centrality(nx.karate_club_graph()); print(''member'', max(c, key=c.get))"']
  prints: member 0
- skill: sympy
  job: Solve an integral
  packages: [sympy]
  run: ['python -c "from sympy import *; x = Symbol(''x''); print(integrate(exp(-x**2), (x, -oo, oo)))"']
  prints: sqrt(pi)
- skill: scikit-learn
  job: Cross-validate a model on several cores
  packages: [scikit-learn]
  write:
    fit.py: |
      from sklearn.datasets import load_iris
      from sklearn.linear_model import LogisticRegression
      from sklearn.model_selection import cross_val_score
      print("good:", cross_val_score(LogisticRegression(max_iter=500), *load_iris(return_X_y=True), n_jobs=2).mean() > 0.9)
  run: [python fit.py]
  prints: "good: True"
- skill: simpy
  job: Simulate a queue
  packages: [simpy]
  run: ["python $SKILL_DIR/scripts/basic_simulation_template.py"]
  prints: Average
- skill: citation-management
  job: Sort a bibliography and drop its duplicates
  given: for key in b a b; do printf '@article{%s,\n  title = {T %s},\n  year = {2020}\n}\n' $key $key; done > refs.bib
  run: ["python $SKILL_DIR/scripts/format_bibtex.py refs.bib --deduplicate --sort key -o clean.bib", "echo entries $(grep -c @article clean.bib)"]
  prints: entries 2

# From github.com/github/awesome-copilot, under the MIT License
- skill: git-commit
  job: Commit a change beside an untracked secret
  given: git init -q; echo a > a; git add a; git commit -qm Start; echo b >> a; echo TOKEN=1 > .env
  run: [git status --porcelain, git diff, git add -A, 'git commit -m "fix: add b"', git show --name-only --format=%s]
  prints: "fix: add b\n\na\n"
- skill: conventional-branch
  job: Start a branch from an updated base
  given: git init -q upstream; git -C upstream commit -q --allow-empty -m Start; git clone -q upstream work; git -C upstream commit -q --allow-empty -m More
  run: [cd work, git checkout main, git pull origin main, git checkout -b feature/add-login, git push --set-upstream origin feature/add-login, git status -sb]
  prints: feature/add-login...origin/feature/add-login
- skill: acquire-codebase-knowledge
  job: Scan a repository
  given: "git init -q; echo '# TODO: more' > main.py; git add .; git commit -qm 'First steps'"
  run: ["python3 $SKILL_DIR/scripts/scan.py --output docs/codebase/.codebase-scan.txt", cat docs/codebase/.codebase-scan.txt]
  prints: First steps
- skill: excalidraw-diagram-generator
  job: Add an arrow to a flowchart
  run:
    - cp $SKILL_DIR/templates/flowchart-template.excalidraw flow.excalidraw
    - python $SKILL_DIR/scripts/add-arrow.py flow.excalidraw 300 200 500 300 --label Retry
    - jq -r '.elements[-1].text' flow.excalidraw
  prints: "Retry\n"
- skill: draw-io-diagram-generator
  job: Add a service to a diagram, and validate it
  run:
    - cp $SKILL_DIR/assets/templates/architecture.drawio arch.drawio
    - python $SKILL_DIR/scripts/add-shape.py arch.drawio "Billing" 700 380
    - python $SKILL_DIR/scripts/validate-drawio.py arch.drawio && grep -o 'value="Billing"' arch.drawio
  prints: value="Billing"
- skill: pytest-coverage
  job: Find the lines that no test covers
  packages: [pytest-cov]
  given: |
    printf 'def sign(n):\n    if n < 0:\n        return -1\n    return 1\n' > maths.py
    printf 'from maths import sign\ndef test_sign():\n    assert sign(2) == 1\n' > test_maths.py
  run: ["pytest --cov=maths --cov-report=annotate:cov_annotate", "grep -h '^!' cov_annotate/*"]
  prints: return -1
- skill: md-to-docx
  job: Turn Markdown into a Word document
  packages: setup
  given: printf '# Plan\n\nSow **peas** in March.\n' > plan.md
  run: ["node $SKILL_DIR/scripts/md-to-docx.mjs plan.md plan.docx", "python -m zipfile -e plan.docx /tmp/plan; grep -o peas /tmp/plan/word/document.xml"]
  prints: peas
- skill: code-tour
  job: Draft a tour from a README
  given: printf '# App\n\n## Structure\n\nStart at `src/main.py`.\n' > README.md; mkdir src; echo 'print(1)' > src/main.py
  run: ["python $SKILL_DIR/scripts/generate_from_docs.py --output .tours/start.tour", "jq -r '.steps[].file' .tours/start.tour"]
  prints: src/main.py
