package terminal

import "golang.org/x/sys/windows"

// enableColour asks the console to act on escape codes, which old ones cannot.
func enableColour(fd int) bool {
	var mode uint32
	handle := windows.Handle(fd)
	return windows.GetConsoleMode(handle, &mode) == nil && windows.SetConsoleMode(handle, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
