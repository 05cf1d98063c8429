//go:build linux

package host

import (
	"encoding/binary"
	"errors"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are from the kernel's include/uapi/linux/inet_diag.h, and x/sys lacks them.
const (
	requestBytecode = 1  // INET_DIAG_REQ_BYTECODE
	ifInCgroup      = 13 // INET_DIAG_BC_CGROUP_COND
	attributeInfo   = 2  // INET_DIAG_INFO

	// The size of struct inet_diag_msg, and where it has its fields.
	replySize, stateAt, portAt, cookieAt = 72, 1, 4, 44
)

// The states of a TCP socket, which BPF's names mirror.
const (
	connecting = unix.BPF_TCP_SYN_SENT
	listening  = unix.BPF_TCP_LISTEN
	// A socket whose peer has closed may have received the end of a layer.
	wantedStates = 1<<connecting | 1<<listening | 1<<unix.BPF_TCP_ESTABLISHED | 1<<unix.BPF_TCP_CLOSE_WAIT
)

// mostSockets is far more than a runtime has.
const mostSockets = 4096

var (
	errTooManySockets = errors.New("the cgroup has too many sockets")
	errShortReply     = errors.New("the kernel's reply is too short")
)

// A socket is a TCP socket as sock_diag describes it.
type socket struct {
	// cookie is never given to another socket.
	cookie, received uint64
	localPort        uint16
	state            uint8
}

// A diagRequest is a netlink header, struct inet_diag_req_v2, and a filter of one instruction.
type diagRequest struct {
	Header                          unix.NlMsghdr
	Family, Protocol, Extensions, _ uint8
	States                          uint32
	_                               [48]byte
	Filter                          unix.NlAttr
	Code, IfTrue                    uint8
	IfFalse                         uint16
	Cgroup                          uint64
}

// socketsOf lists the TCP sockets that were made in a cgroup of version 2, by its id. That needs no capability.
// The kernel picks them by their INET_DIAG_CGROUP_ID, so other sockets cost no memory. One that has no such id refuses the filter.
func socketsOf(cgroup uint64) ([]socket, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	if err := unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Sec: 1}); err != nil {
		return nil, err
	}
	var sockets []socket
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		if err := askForSockets(fd, family, cgroup); err != nil {
			return nil, err
		}
		if sockets, err = appendSockets(sockets, fd); err != nil {
			return nil, err
		}
	}
	return sockets, nil
}

func askForSockets(fd int, family uint8, cgroup uint64) error {
	// A filter accepts a socket by a jump to its very end, and rejects it by one past that. See inet_diag_bc_run.
	const filterSize = 12
	request := diagRequest{
		Header: unix.NlMsghdr{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP},
		Family: family, Protocol: unix.IPPROTO_TCP, Extensions: 1 << (attributeInfo - 1), States: wantedStates,
		Filter: unix.NlAttr{Len: unix.SizeofNlAttr + filterSize, Type: requestBytecode},
		Code:   ifInCgroup, IfTrue: filterSize, IfFalse: filterSize + 4, Cgroup: cgroup,
	}
	request.Header.Len = uint32(binary.Size(request))
	packed, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return err
	}
	return unix.Sendto(fd, packed, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})
}

// appendSockets reads the answer to one request.
func appendSockets(sockets []socket, fd int) ([]socket, error) {
	buffer := make([]byte, 32<<10) // netlink_dump sends no more at a time.
	for {
		size, err := unix.Read(fd, buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:size])
		if err != nil {
			return nil, err
		}
		for _, message := range messages {
			if message.Header.Type == unix.NLMSG_DONE || message.Header.Type == unix.NLMSG_ERROR {
				return sockets, errorIn(message.Data)
			}
			if len(message.Data) < replySize {
				return nil, errShortReply
			}
			if sockets = append(sockets, parseSocket(message.Data)); len(sockets) > mostSockets {
				return nil, errTooManySockets
			}
		}
	}
}

// errorIn reads the last message of an answer, which starts with zero or a negative errno.
func errorIn(last []byte) error {
	if len(last) < 4 {
		return errShortReply
	}
	if code := binary.NativeEndian.Uint32(last); code != 0 {
		return unix.Errno(-code)
	}
	return nil
}

func parseSocket(reply []byte) socket {
	const receivedAt = unix.SizeofNlAttr + int(unsafe.Offsetof(unix.TCPInfo{}.Bytes_received))
	native := binary.NativeEndian
	s := socket{state: reply[stateAt], localPort: binary.BigEndian.Uint16(reply[portAt:]), cookie: native.Uint64(reply[cookieAt:])}
	for rest := reply[replySize:]; len(rest) >= unix.SizeofNlAttr; {
		size := int(native.Uint16(rest))
		if size < unix.SizeofNlAttr || size > len(rest) {
			break
		}
		if native.Uint16(rest[2:]) == attributeInfo && size >= receivedAt+8 {
			s.received = native.Uint64(rest[receivedAt:])
		}
		rest = rest[min(len(rest), (size+unix.NLA_ALIGNTO-1)&^(unix.NLA_ALIGNTO-1)):]
	}
	return s
}
