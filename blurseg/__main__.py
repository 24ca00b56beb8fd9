from blurseg.cli import main

main()
