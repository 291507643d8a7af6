# SPDX-License-Identifier: BSD-2-Clause
# One qplinkd on each host. Pods reach it by mounting the host's /run/qplink.
# Before applying it, set both images and the RDMA resource to those of your cluster.
apiVersion: v1
kind: Namespace
metadata:
  name: qplink
  labels:
    # The stricter levels forbid the host's namespaces and hostPath volumes.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: qplinkd
  namespace: qplink
  labels:
    app.kubernetes.io/name: qplinkd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: qplinkd
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # The old daemon must give up the port and the socket before the new one starts.
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: qplinkd
    spec:
      # The addresses, routes and GIDs are the host's.
      hostNetwork: true
      # After a restart the daemon tells by their process ids which applications have gone.
      hostPID: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
          effect: NoSchedule
      securityContext:
        runAsUser: 7620
        runAsGroup: 7620
        fsGroup: 7620
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # The kubelet creates a hostPath as root's, and fsGroup does not apply to it.
        - name: own-socket-folder
          image: localhost/qplink:latest
          imagePullPolicy: IfNotPresent
          command: [chown, "7620:7620", /run/qplink]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN]
          volumeMounts:
            - name: socket
              mountPath: /run/qplink
      containers:
        - name: qplinkd
          image: localhost/qplink:latest
          imagePullPolicy: IfNotPresent
          env:
            # The daemon takes qplink.key from this folder if it is there, as it does under systemd.
            - name: CREDENTIALS_DIRECTORY
              value: /etc/qplink/credentials
          ports:
            - name: qplink
              containerPort: 7620
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
            limits:
              # An RDMA device plugin in shared mode gives the container /dev/infiniband.
              rdma/hca: 1
          readinessProbe:
            exec:
              command: [qplink, status]
            timeoutSeconds: 5
          livenessProbe:
            exec:
              command: [qplink, status]
            timeoutSeconds: 5
          volumeMounts:
            - name: socket
              mountPath: /run/qplink
            - name: settings
              mountPath: /etc/qplink/qplinkd.conf.d
              readOnly: true
            - name: key
              mountPath: /etc/qplink/credentials
              readOnly: true
      volumes:
        - name: socket
          hostPath:
            path: /run/qplink
            type: DirectoryOrCreate
        - name: settings
          configMap:
            name: qplinkd
            optional: true
        - name: key
          secret:
            secretName: qplink-key
            optional: true
            defaultMode: 0440
