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

// isReply reports whether err is the named D-Bus error and contains the text.
func isReply(err error, name, text string) bool {
	return errorName(err) == name && strings.Contains(err.Error(), text)
}

func unknownProperty(err error, property string) bool {
	return isReply(err, errPropertyReadOnly, "property "+property)
}

// delegateSupport classifies the reply to askDelegate. It checks the text, because systemd also sends
// InvalidArgs for a bad name or mode. An unexpected reply is Inconclusive: treating it as support is the bug in
// old kubelets.
func delegateSupport(err error) Support {
	switch {
	case err == nil, unknownProperty(err, sentinelProperty):
		return Supported
	case isReply(err, errInvalidArgs, "Delegation not available"), unknownProperty(err, "Delegate"), noTransientUnits(err):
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
	return isReply(err, errInvalidArgs, "does not support transient units")
}

// rejected reports whether err is a reply that shows that the request was not carried out.
func rejected(err error) bool {
	name := errorName(err)
	return strings.HasPrefix(name, busName+".") || name == errAccessDenied || name == errNeedsAuthorization ||
		name == errServiceUnknown || name == errNameHasNoOwner || name == errInvalidArgs
}
