package stack

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// RunJava runs a program of one source file, with the jars of an artifact that is
// given as group:name:version, and returns what it prints for some input.
func RunJava(ctx context.Context, file, artifact, input string) (string, error) {
	java, err := javaProgram(ctx, JavaRelease)
	if err != nil {
		return "", err
	}
	parts := strings.Split(artifact, ":")
	jars, err := fromMaven(ctx, parts[1]+"-"+parts[2], []string{artifact})
	if err != nil {
		return "", err
	}
	words := javaCommand(java, jars, quickStartJVM, []string{file})
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaints
	printed, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", filepath.Base(file), err, causes([]string{complaints.String()}))
	}
	return string(printed), nil
}
