package systemd

import (
	"errors"
	"strings"

	"github.com/godbus/dbus/v5"
)

const (
	dbusError = "org.freedesktop.DBus.Error."

	errAccessDenied       = dbusError + "AccessDenied"
	errNeedsAuthorization = dbusError + "InteractiveAuthorizationRequired"
	errServiceUnknown     = dbusError + "ServiceUnknown"
	errNameHasNoOwner     = dbusError + "NameHasNoOwner"
	errTimedOut           = dbusError + "TimedOut"
	errTimeout            = dbusError + "Timeout"
	errInvalidArgs        = dbusError + "InvalidArgs"
	errPropertyReadOnly   = dbusError + "PropertyReadOnly"
	errUnknownProperty    = dbusError + "UnknownProperty"
	errUnknownMethod      = dbusError + "UnknownMethod"
	errNoSuchUnit         = busName + ".NoSuchUnit"
)

// errorName returns the name of the D-Bus error in err, if it holds one.
func errorName(err error) string {
	if reply, ok := errors.AsType[dbus.Error](err); ok {
		return reply.Name
	}
	return ""
}

// replied reports whether err is that D-Bus error, with that text in it.
func replied(err error, name, text string) bool {
	return errorName(err) == name && strings.Contains(err.Error(), text)
}

func unknownProperty(err error, property string) bool {
	return replied(err, errPropertyReadOnly, "property "+property)
}

// delegateSupport reads the reply to askDelegate. The text matters, since
// InvalidArgs also covers bad names and modes. Anything unforeseen is
// inconclusive: taking it for a yes is the old kubelet's mistake.
func delegateSupport(err error) Support {
	switch {
	case err == nil, unknownProperty(err, stopHere):
		return Supported
	case replied(err, errInvalidArgs, "Delegation not available"), unknownProperty(err, "Delegate"), noTransientUnits(err):
		return Unsupported
	default:
		return Inconclusive
	}
}

func sliceSupport(err error) Support {
	switch {
	case err == nil:
		return Supported
	case noTransientUnits(err):
		return Unsupported
	default:
		return Inconclusive
	}
}

func noTransientUnits(err error) bool {
	return replied(err, errInvalidArgs, "does not support transient units")
}

// refusal reports whether err is a reply that shows a request was not carried out.
func refusal(err error) bool {
	name := errorName(err)
	return strings.HasPrefix(name, busName+".") || name == errAccessDenied || name == errNeedsAuthorization ||
		name == errServiceUnknown || name == errNameHasNoOwner || name == errInvalidArgs
}
