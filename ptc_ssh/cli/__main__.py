from ptc_ssh.cli import main

main(prog_name="ptc-ssh")
