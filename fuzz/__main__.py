from shapefuzz.cli.main import main

main()
