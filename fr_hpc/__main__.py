from fr_hpc.cli import main

main(prog_name="frhpc")
