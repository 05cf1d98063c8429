//go:build !windows

package terminal

func enableColour(int) bool { return true }
