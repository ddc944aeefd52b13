from csdtools.cli.main import main

main()
