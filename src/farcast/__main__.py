from farcast.cli.main import main

main()
