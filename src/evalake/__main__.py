from evalake.cli.main import main

main()
