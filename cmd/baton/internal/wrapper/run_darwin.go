package wrapper

import "syscall"

// endWithParent can do nothing on macOS. A UI that outlives its wrapper still keeps the daemon out of its chat.
func endWithParent() *syscall.SysProcAttr { return nil }
