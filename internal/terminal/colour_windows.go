package terminal

import "golang.org/x/sys/windows"

// enableColour asks the console to interpret ANSI escape codes, and reports false if it is too old to.
func enableColour(fd int) bool {
	var mode uint32
	handle := windows.Handle(fd)
	return windows.GetConsoleMode(handle, &mode) == nil && windows.SetConsoleMode(handle, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
