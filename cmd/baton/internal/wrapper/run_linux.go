package wrapper

import "syscall"

// endWithParent keeps a UI from fighting the shell for the terminal once its wrapper has been killed.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
