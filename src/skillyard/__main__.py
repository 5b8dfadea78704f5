from skillyard.cli import main

raise SystemExit(main())
