//go:build linux

package lab

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	imageRegistryPort = "5001"
	agentRepository   = "nodeagent"

	// ImageRegistry is the registry that DeployPulled starts, as the nodes reach it. It has
	// the agent's image, and under every other name a small one that sleeps.
	ImageRegistry = gatewayIP + ":" + imageRegistryPort
	// PulledAgentImage is the agent's image there.
	PulledAgentImage = ImageRegistry + "/" + agentRepository + ":lab"
)

// PullAlways gives a pod an image of its own name from ImageRegistry, which is asked at each start.
func PullAlways(pod *corev1.Pod) {
	Pull(ImageRegistry, "lab")(pod)
	pod.Spec.Containers[0].ImagePullPolicy = corev1.PullAlways
}

// A servedImage is an image as a registry has it.
type servedImage struct {
	manifest []byte
	// blobs holds the config and the layers, by digest.
	blobs map[string][]byte
}

// newServedImage leaves the layers uncompressed, since an emulated node is slow to unpack them.
func newServedImage(config []byte, layers ...[]byte) servedImage {
	blobs := map[string][]byte{}
	describe := func(kind string, blob []byte) string {
		id := digest(blob)
		blobs[id] = blob
		return fmt.Sprintf(`{"mediaType": "application/vnd.oci.image.%s", "digest": %q, "size": %d}`, kind, id, len(blob))
	}
	var described []string
	for _, layer := range layers {
		described = append(described, describe("layer.v1.tar", layer))
	}
	manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`,
		manifestType, describe("config.v1+json", config), strings.Join(described, ", "))
	return servedImage{manifest, blobs}
}

// readImage reads an archive such as BuildImage makes.
func readImage(archive string) (servedImage, error) {
	file, err := os.Open(archive)
	if err != nil {
		return servedImage{}, err
	}
	defer file.Close()
	files := map[string][]byte{}
	for members := tar.NewReader(file); ; {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err == nil {
			files[header.Name], err = io.ReadAll(members)
		}
		if err != nil {
			return servedImage{}, fmt.Errorf("%s: %w", archive, err)
		}
	}
	var images [1]struct {
		Config string
		Layers []string
	}
	if err := json.Unmarshal(files["manifest.json"], &images); err != nil {
		return servedImage{}, fmt.Errorf("the manifest of %s: %w", archive, err)
	}
	var layers [][]byte
	for _, name := range images[0].Layers {
		layers = append(layers, files[name])
	}
	return newServedImage(files[images[0].Config], layers...), nil
}

func (i servedImage) serveManifest(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Content-Type", manifestType)
	w.Header().Set("Docker-Content-Digest", digest(i.manifest))
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(i.manifest))
}

// ServeHTTP gives the image for any repository and any tag.
func (i servedImage) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	folder, name := path.Split(request.URL.Path)
	switch blob, found := i.blobs[name]; {
	case request.URL.Path == "/v2/": // CRI-O asks this first.
	case strings.HasSuffix(folder, "/manifests/"):
		i.serveManifest(w, request)
	case found:
		http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(blob))
	default:
		http.NotFound(w, request)
	}
}

// startImageRegistry serves the agent's archive, and lets the nodes pull without TLS.
func startImageRegistry(ctx context.Context, nodes []*Node, archive string) error {
	agent, err := readImage(archive)
	if err != nil {
		return err
	}
	layer, config, err := nodes[0].sleeperImage(ctx, "pulled", 0)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("/v2/", newServedImage(config, layer))
	routes.Handle("/v2/"+agentRepository+"/", agent)
	if _, err := nodes[0].lab.serveAt(ctx, imageRegistryPort, routes); err != nil {
		return err
	}
	return OnEach(nodes, func(n *Node) error { return n.Do(ctx, n.system.runtime.trustScript(ImageRegistry, ImageRegistry)) })
}
