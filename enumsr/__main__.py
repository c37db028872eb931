from enumsr.cli.main import main

main()
