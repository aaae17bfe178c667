// Render-k8s builds a kustomization, decodes each object strictly against the Kubernetes API types,
// and prints them as a JSON list. It is a module of its own to keep Kubernetes out of the shop's go.mod.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"

	apps "k8s.io/api/apps/v1"
	autoscaling "k8s.io/api/autoscaling/v2"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	policy "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: render-k8s DIR")
	}
	objects, err := render(os.Args[1])
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(objects)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func render(dir string) (objects []json.RawMessage, err error) {
	scheme := runtime.NewScheme()
	types := runtime.NewSchemeBuilder(apps.AddToScheme, autoscaling.AddToScheme, core.AddToScheme, networking.AddToScheme, policy.AddToScheme)
	if err := types.AddToScheme(scheme); err != nil {
		return nil, err
	}
	strict := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()

	rendered, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		return nil, err
	}
	var mistakes []error
	for _, resource := range rendered.Resources() {
		object, err := resource.MarshalJSON()
		if err == nil {
			_, _, err = strict.Decode(object, nil, nil)
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s %s: %w", resource.GetKind(), resource.GetName(), err))
		}
		objects = append(objects, object)
	}
	return objects, errors.Join(mistakes...)
}
